"""The asyncio client. Each method does what its blocking namesake does."""
