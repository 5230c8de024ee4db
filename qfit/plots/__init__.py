"""Drawing, with matplotlib. Each function takes plain arrays and returns what it drew on."""
