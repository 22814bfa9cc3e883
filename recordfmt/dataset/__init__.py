"""The public `Dataset`, and the plan of nodes behind it that says where its rows come from. Start at dataset.py."""
