"""The general solver: variable projection and Levenberg-Marquardt on compressed prefixes."""
