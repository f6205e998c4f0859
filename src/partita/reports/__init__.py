"""What people read: status, explain, diff and the HTML report."""
