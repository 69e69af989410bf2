"""From evidence that a claim is wrong to what the mistake is, where it shows, and the fix."""
