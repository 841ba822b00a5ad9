package egress

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/guard/policy"
)

// PlaceholderPrefix begins each placeholder, and each key to the proxy.
const PlaceholderPrefix = "reins-secret-"

const (
	// maxUserBytes is the longest name that Basic authentication may pair with a placeholder. A longer one
	// may be somebody else's token, unless it is an email address.
	maxUserBytes = 19
)

// Secret is a credential that a process can use and never see.
type Secret struct {
	run.AgentSecret
	Name, Placeholder string
}

func (s Secret) isFor(host string) bool {
	return slices.ContainsFunc(s.Hosts, func(pattern string) bool { return policy.MatchHost(pattern, host) })
}

var (
	errPlaceholder = errors.New("it holds a secret's placeholder")
	anyPlaceholder = pattern.Lazy(PlaceholderPrefix + `[a-z2-7]{26}`)
	// credentialName matches the names of headers and query parameters that usually carry a credential.
	credentialName = pattern.Lazy(`(?i)auth(orization|entication|$|[^o])|token|secret|passw|credential|cookie|session|signature|(^|api|[^a-z])key$|^sig$`)
	// cursorName matches those among them that only say where a list goes on.
	cursorName = pattern.Lazy(`(?i)^((next|page|pagination|continuation|sync)[_-]?)+token$`)
)

// swap puts secrets into one request, and takes them out of its response.
type swap struct {
	// used are the secrets that the request carries, and hidden all those of its host.
	used, hidden []Secret
	// encoded pairs each Basic credential that was sent with the one that the process gave.
	encoded []replacement
}

// prepareSecrets finds the placeholders in a request, and completes req. It fails if one is anywhere
// that its value may not go.
func (c *Client) prepareSecrets(r *http.Request, req *Request) (*swap, error) {
	s := new(swap)
	if len(c.Secrets) == 0 {
		return s, nil
	}
	for _, secret := range c.Secrets {
		if secret.isFor(req.Host) {
			s.hidden = append(s.hidden, secret)
		}
	}
	if anyPlaceholder().MatchString(req.URL.Path) {
		return nil, fmt.Errorf("%w in its path: put it in a header", errPlaceholder)
	}
	for name, values := range r.Header {
		for _, value := range values {
			if err := c.examine(s, req, name, value, false); err != nil {
				return nil, err
			}
		}
	}
	for parameter := range strings.FieldsFuncSeq(req.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(parameter, "=")
		if unescaped, err := url.QueryUnescape(name); err == nil {
			name = unescaped
		}
		if err := c.examine(s, req, name, value, true); err != nil {
			return nil, err
		}
	}
	for _, secret := range s.used {
		req.Secrets = run.AddDistinct(req.Secrets, len(c.Secrets), secret.Name)
	}
	slices.Sort(req.Secrets)
	if r.ContentLength != 0 { // a server may publish a body, so no value is ever put there
		r.Body = readCloser{io.TeeReader(r.Body, &placeholderCheck{where: "its body"}), r.Body}
	}
	return s, nil
}

// examine looks at one header or query parameter.
func (c *Client) examine(s *swap, req *Request, name, value string, inQuery bool) error {
	if name == "Proxy-Authorization" && !inQuery { // it is not forwarded
		return nil
	}
	credentials, isBasic := parseBasic(value)
	if isBasic {
		value = credentials
	}
	user, _, _ := strings.Cut(credentials, ":")
	if anyPlaceholder().MatchString(strings.ToLower(name)) { // the server has changed the case of a header's name
		return fmt.Errorf("%w in the name of a header or a parameter: put it in a header's value", errPlaceholder)
	}
	found := anyPlaceholder().FindAllString(value, -1)
	for _, placeholder := range found {
		i := slices.IndexFunc(c.Secrets, func(s Secret) bool { return s.Placeholder == placeholder })
		if i < 0 {
			return fmt.Errorf("%w from an earlier run: read the variable again, and do not save its value", errPlaceholder)
		}
		switch secret := c.Secrets[i]; {
		case !secret.isFor(req.Host):
			return fmt.Errorf("%w, and %s may go only to %s", errPlaceholder, secret.Name, strings.Join(secret.Hosts, ", "))
		case req.URL.Scheme != "https":
			return fmt.Errorf("%w, and %s may go only over https", errPlaceholder, secret.Name)
		case inQuery && !secret.InQuery:
			return fmt.Errorf("%w in its query, which %s allows only with in_query: true", errPlaceholder, secret.Name)
		}
		s.used = append(s.used, c.Secrets[i])
	}
	if credentialName().MatchString(name) && !cursorName().MatchString(name) && value != "" {
		rest := strings.Trim(anyPlaceholder().ReplaceAllString(value, ""), ": ")
		isName := len(rest) <= maxUserBytes || isBasic && strings.Contains(user, "@") && rest == user
		req.OtherCredential = req.OtherCredential || len(found) == 0 || !isName
	}
	return nil
}

// placeholderCheck is a writer that fails at a placeholder, however the writes divide it.
type placeholderCheck struct {
	where string
	tail  []byte // the end of what has been written, in which a placeholder may have begun
}

func (c *placeholderCheck) Write(p []byte) (int, error) {
	const longestStart = len(PlaceholderPrefix) + 25
	c.tail = append(c.tail, p...)
	if bytes.Contains(c.tail, []byte(PlaceholderPrefix)) && anyPlaceholder().Match(c.tail) {
		return 0, fmt.Errorf("%w in %s: put it in a header", errPlaceholder, c.where)
	}
	c.tail = slices.Delete(c.tail, 0, max(0, len(c.tail)-longestStart))
	return len(p), nil
}

// apply puts the values in the place of the placeholders, and asks for a response that can be scrubbed.
func (s *swap) apply(out *http.Request) {
	if len(s.hidden) == 0 {
		return
	}
	out.Header.Set("Accept-Encoding", "identity")
	// With any of these, a value could come back in pieces or compressed.
	for _, name := range []string{"Range", "Te", "Sec-Websocket-Extensions"} {
		out.Header.Del(name)
	}
	fill := func(text string, escape func(string) string) string {
		for _, secret := range s.used {
			text = strings.ReplaceAll(text, secret.Placeholder, escape(secret.Value))
		}
		return text
	}
	plain := func(value string) string { return value }
	out.URL.RawQuery = fill(out.URL.RawQuery, url.QueryEscape)
	for _, values := range out.Header {
		for i, value := range values {
			given, isBasic := parseBasic(value)
			if filled := fill(given, plain); isBasic && filled != given {
				sent := base64.StdEncoding.EncodeToString([]byte(filled))
				s.encoded = append(s.encoded, replacement{sent, base64.StdEncoding.EncodeToString([]byte(given))})
				values[i] = "Basic " + sent
			} else {
				values[i] = fill(value, plain)
			}
		}
	}
}
