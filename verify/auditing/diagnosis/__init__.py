"""From a failed comparison to what the mistake is, where it shows, and the fix."""
