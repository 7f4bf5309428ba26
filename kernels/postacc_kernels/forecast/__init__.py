"""The forecaster's network and its inputs."""
