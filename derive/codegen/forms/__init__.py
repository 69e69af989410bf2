"""What a form is, and how it is printed, run and described."""
