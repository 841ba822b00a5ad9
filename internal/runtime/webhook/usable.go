package webhook

import (
	"reins/internal/core/run"
	"reins/internal/core/store"
)

// Usable returns why an agent's runs would be refused, given what is stored of its secret.
func Usable(a run.Agent, stored store.Webhook, secretKey string) error {
	s, _ := (&Service{opts: Options{SecretKey: secretKey}}).decrypt(stored, nil)
	return s.check(a)
}
