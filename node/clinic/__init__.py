"""The child, the study, its report, and the rules that join them. Nothing here does I/O."""
