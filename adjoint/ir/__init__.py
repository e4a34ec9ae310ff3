"""The intermediate representation: structured regions in which every value is bound once."""
