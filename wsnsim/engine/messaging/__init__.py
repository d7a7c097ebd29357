"""Delivery of protocols' own payloads: rounds of `exchange`, and single messages."""
