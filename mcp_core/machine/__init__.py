"""What both sessions are built of: the agenda, the link, request correlation and budgets."""
