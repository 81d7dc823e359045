"""Running a map along recorded signals: the recursion, its sensitivities and its first state."""
