"""The Dash pages and their figures. Internal."""
