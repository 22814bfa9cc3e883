"""What `images`, `audio` and `video` share with the plan that runs their transforms."""
