"""One audit for each kind of claim."""
