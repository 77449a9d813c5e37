"""What turns the API's JSON into records: the common wire structs, quantities and interning."""
