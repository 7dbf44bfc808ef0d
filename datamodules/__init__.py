"""Labels, photos and the DataModules that serve them."""
