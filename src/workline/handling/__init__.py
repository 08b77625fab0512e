"""What an application declares for its handlers, and what those can see and do."""
