"""The neutral description, printed in scipy, NumPyro, Stan or R and run there."""
