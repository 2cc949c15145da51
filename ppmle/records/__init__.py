"""Results as plain data: what the analyses produce, and what is printed and saved."""
