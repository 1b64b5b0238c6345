"""Second opinions on steps, from a critic, a reward model or a file; and audits of labels."""
