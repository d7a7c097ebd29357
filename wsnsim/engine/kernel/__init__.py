"""The compiled round kernel of `average` and `maximum`, its state, and its work partition."""
