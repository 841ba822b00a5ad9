package sandbox

// LimitsTCP and ScopesSignals report what this kernel's Landlock enforces without namespaces.
func LimitsTCP() bool     { return landlockABI() >= abiTCP }
func ScopesSignals() bool { return landlockABI() >= abiScope }
