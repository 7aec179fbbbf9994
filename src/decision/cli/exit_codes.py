"""The exit codes that every command shares."""

FAILED = 1  # A check or gate failed, or some rows did.
BAD_INPUT = 2
INCONCLUSIVE = 3  # No gate rule failed, but one could not be decided.
MODEL_FAILED = 4
INTERRUPTED = 130
CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.
