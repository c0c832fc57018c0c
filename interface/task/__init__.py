"""The tracking task of Murray-Smith (1998), for recording people."""
