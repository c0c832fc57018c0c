"""Threads, jobs and progress."""
