// Package encrypt encrypts with keys that are made from the gateway's secret_key.
package encrypt

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
)

// NewAEAD returns AES-256-GCM with random nonces. Each purpose gets a different key, derived from
// secretKey.
func NewAEAD(secretKey, purpose string) cipher.AEAD {
	// None of these steps can fail on a key of this size.
	key, _ := hkdf.Key(sha256.New, []byte(secretKey), nil, purpose, 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
