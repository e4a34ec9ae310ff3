"""What an operator does when its run has met a tie. docs/architecture.md has the reasons.

`watch` listens to the user's own run. `neighbours` runs the same derivative at points close by, and `comparing` tells
whether it is continuous. `settling` finds the limit where it is not, and `searches` refuses a result that tests alone
have found.
"""
