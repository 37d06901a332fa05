"""What a model is: text, features, scoring kernels, search, file format and stores."""
