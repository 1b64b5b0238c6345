"""Trees that microsoft/rStar's code wrote: reading its files, and replaying their steps."""
