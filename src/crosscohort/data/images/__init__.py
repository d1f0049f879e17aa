"""From preprocessed images to denoised parcel signals."""
