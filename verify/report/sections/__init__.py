"""What a report says. Each module turns results that were computed elsewhere into blocks."""
