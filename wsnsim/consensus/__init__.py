"""Update rules, link weights and round budgets for consensus."""
