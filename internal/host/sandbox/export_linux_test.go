package sandbox

// LimitsTCP and ScopesSignals say what holds here without namespaces.
func LimitsTCP() bool     { return landlockABI() >= abiTCP }
func ScopesSignals() bool { return landlockABI() >= abiScope }
