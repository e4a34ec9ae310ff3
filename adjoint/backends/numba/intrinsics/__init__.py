"""What the text of a kernel calls. Most write their few instructions in place, so they need no compiling."""
