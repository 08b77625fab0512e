"""workline in other frameworks. Each is optional, and nothing else imports it."""
