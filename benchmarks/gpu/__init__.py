"""Times convc on an OpenCL GPU beside cuDNN and CLBlast."""
