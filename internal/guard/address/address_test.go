package address_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"reins/internal/guard/address"
)

const switchKey = "webhooks.allow_private"

var errUnreachable = errors.New("unreachable")

// fakeNetwork is a resolver and dialer. It connects only to the test's own server, which stands in
// for servedAddr.
type fakeNetwork struct {
	names   map[string]string
	server  *httptest.Server
	dialled []string
}

const servedAddr = "203.0.113.7"

func (n *fakeNetwork) guard(allowPrivate bool) address.Guard {
	return address.Guard{
		AllowPrivate: allowPrivate,
		ConfigKey:    switchKey,
		Resolve: func(_ context.Context, host string) (addrs []netip.Addr, _ error) {
			for addr := range strings.FieldsSeq(n.names[host]) {
				addrs = append(addrs, netip.MustParseAddr(addr))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, _, target string) (net.Conn, error) {
			n.dialled = append(n.dialled, target)
			if n.server == nil || !strings.HasPrefix(target, servedAddr+":") {
				return nil, errUnreachable
			}
			return net.Dial("tcp", n.server.Listener.Addr().String())
		},
	}
}

func get(g address.Guard, url string) error {
	client := http.Client{Transport: g.Transport()}
	defer client.CloseIdleConnections()
	resp, err := client.Get(url)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestAddresses(t *testing.T) {
	for class, addrs := range map[string]string{
		"public": `203.0.113.9 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 198.20.0.0 223.255.255.255
			2001:db8::1 ::ffff:203.0.113.9 64:ff9b::203.0.113.9 2002:cb00:7109::1`,
		"private": `127.0.0.1 127.255.255.255 ::1 10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255
			198.19.255.255 fc00::1 fdff::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::127.0.0.1 2002:c0a8:101::1`,
		"forbidden": `0.0.0.0 0.1.2.3 :: ::2 ::127.0.0.1 169.254.169.254 fe80::1 febf::1 192.0.0.192 224.0.0.1 255.255.255.255
			ff02::1 100.100.100.200 168.63.129.16 fd00:ec2::254 ::ffff:169.254.169.254 64:ff9b::169.254.169.254
			2002:a9fe:a9fe::1 64:ff9b:1::a00:1 2001::1`,
	} {
		for addr := range strings.FieldsSeq(addrs) {
			for _, allowPrivate := range []bool{false, true} {
				n := &fakeNetwork{names: map[string]string{"hook.test": addr}}
				g := n.guard(allowPrivate)
				literal := "https://" + net.JoinHostPort(addr, "8443")
				refused := class == "forbidden" || class == "private" && !allowPrivate
				_, checked := g.CheckURL(literal)
				for _, err := range []error{checked, get(g, literal), get(g, "https://hook.test")} {
					if errors.Is(err, address.ErrRefused) != refused ||
						refused && strings.Contains(err.Error(), switchKey) != (class == "private") {
						t.Errorf("%s, %s, AllowPrivate %v: got %v", addr, class, allowPrivate, err)
					}
				}
				if refused != (len(n.dialled) == 0) {
					t.Errorf("%s, %s, AllowPrivate %v: dialled %v", addr, class, allowPrivate, n.dialled)
				}
			}
		}
	}
}

func TestCheckURL(t *testing.T) {
	strict, lenient := new(fakeNetwork).guard(false), new(fakeNetwork).guard(true)
	for _, raw := range []string{" https://example.com/a?b=%23c\n", "http://Example.com.:8080", "https://1e100.test", "https://localhost.test"} {
		if u, err := strict.CheckURL(raw); err != nil || u.String() != strings.TrimSpace(raw) {
			t.Errorf("%q: got %v, %v", raw, u, err)
		}
	}
	for _, raw := range []string{"http://localhost:3000", "https://app.LOCALHOST./"} {
		if _, err := strict.CheckURL(raw); err == nil || !strings.Contains(err.Error(), switchKey) {
			t.Errorf("%q: got %v", raw, err)
		}
		if _, err := lenient.CheckURL(raw); err != nil {
			t.Errorf("%q with AllowPrivate: got %v", raw, err)
		}
	}
	for _, raw := range []string{
		"", "example.com", "HTTPS://example.com", "ftp://example.com", "https://", "https:///a", "https://:443", "https://.",
		"https://me:hunter2@example.com", "https://@example.com", "https://example.com/#", "https://example.com/%zzhunter2",
		"https://example.com:0", "https://example.com:65536", "https://[2001:db8::1%25eth0]", "https://[example.com]",
		"https://2130706433", "https://127.1", "https://0x7f000001", "https://0177.0.0.1", "https://127.0.0.1.", "https://1.0X1",
		"https://ｌocalhost", "https://１２７.0.0.1", "https://example.com/" + strings.Repeat("a", 2048),
	} {
		if _, err := lenient.CheckURL(raw); !errors.Is(err, address.ErrRefused) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.50q: got %v", raw, err)
		}
	}
}

func TestDialsOnlyCheckedAddresses(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://proxy.test")
	n := &fakeNetwork{names: map[string]string{"hook.test": "10.0.0.1 203.0.113.9 " + servedAddr, "inner.test": "10.0.0.2"}}
	n.server = httptest.NewServer(http.RedirectHandler("http://inner.test", http.StatusFound))
	defer n.server.Close()

	err := get(n.guard(false), "http://hook.test")
	if !errors.Is(err, address.ErrRefused) || strings.Contains(err.Error(), "10.0.0.2") {
		t.Errorf("the redirect gave %v", err)
	}
	n.names["hook.test"] = "127.0.0.1"
	if err := get(n.guard(false), "http://hook.test"); !errors.Is(err, address.ErrRefused) {
		t.Errorf("a changed answer gave %v", err)
	}
	if err := get(n.guard(false), "http://unknown.test"); err == nil || errors.Is(err, address.ErrRefused) {
		t.Errorf("an unknown name gave %v", err)
	}
	if want := []string{"203.0.113.9:80", servedAddr + ":80"}; !slices.Equal(n.dialled, want) {
		t.Errorf("dialled %v, want %v", n.dialled, want)
	}
}

func TestTLS(t *testing.T) {
	for _, c := range []struct {
		version     uint16
		trusted, ok bool
	}{{tls.VersionTLS12, true, true}, {tls.VersionTLS11, true, false}, {tls.VersionTLS13, false, false}} {
		n := &fakeNetwork{names: map[string]string{"example.com": servedAddr}, server: httptest.NewUnstartedServer(http.NotFoundHandler())}
		n.server.Config.ErrorLog = log.New(io.Discard, "", 0)
		n.server.TLS = &tls.Config{MinVersion: c.version, MaxVersion: c.version}
		n.server.StartTLS()
		g := n.guard(false)
		g.RootCAs = x509.NewCertPool()
		if c.trusted {
			g.RootCAs.AddCert(n.server.Certificate())
		}
		if err := get(g, "https://example.com"); (err == nil) != c.ok {
			t.Errorf("%s, trusted %v: got %v", tls.VersionName(c.version), c.trusted, err)
		}
		n.server.Close()
	}
}
