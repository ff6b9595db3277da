"""The timing jobs, and the PyTorch twin of a job that they and the tests compare against."""
