"""What each kind of result comes to. The terminal, Markdown and HTML all show these."""
