"""The queue's rules for SQL databases, written once over named statements.

`tables` is what a database provides. `ledger` changes rows and keeps count of them. On it,
`admitting`, `claiming`, `settling`, `changing` and `inspecting` hold the rules, and `driver` runs
each of them in a transaction.
"""
