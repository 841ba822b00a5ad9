package sandbox

// ScopesSignals reports whether this kernel's Landlock limits signals.
func ScopesSignals() bool { return landlockABI() >= abiScope }
