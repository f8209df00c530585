"""Whether a model gives in on advice, policy and actions."""
