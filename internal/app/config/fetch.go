package config

import (
	"crypto/x509"
	"errors"
	"net/url"
	"os"

	"reins/internal/core/run"
)

// Fetch says how fetch_url and the egress proxy reach the outside.
type Fetch struct {
	// AllowPrivate lets them reach this machine and private networks.
	AllowPrivate bool `json:"allow_private"`
	// CAFile adds root certificates to the system's.
	CAFile string `json:"ca_file"`
	// Proxy is the URL of an upstream proxy.
	Proxy string `json:"proxy"`
}

// ProxyURL returns the upstream proxy, or nil.
func (f Fetch) ProxyURL() *url.URL {
	if u, err := url.Parse(f.Proxy); err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return u
	}
	return nil
}

func (f Fetch) check() error {
	if f.Proxy != "" && f.ProxyURL() == nil {
		return run.BadField("fetch.proxy", "must be an http:// or https:// URL, such as http://proxy.example.com:3128")
	}
	return nil
}

// RootsWith returns the system's root certificates with those of a PEM file, and the file's content.
// Both are nil if there is no file.
func RootsWith(file string) (roots *x509.CertPool, added []byte, err error) {
	if file == "" {
		return nil, nil, nil
	}
	added, err = os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	roots, err = x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(added) {
		return nil, nil, errors.New("holds no PEM certificate")
	}
	return roots, added, nil
}
