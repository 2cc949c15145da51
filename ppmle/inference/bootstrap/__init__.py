"""The bootstrap: a study whose truth is the estimate."""
