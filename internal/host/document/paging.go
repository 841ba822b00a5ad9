package document

import (
	"fmt"
	"strconv"
	"strings"
)

// maxPages is the largest number of pages or slides in a file.
const maxPages = 10_000

// SelectLines returns the lines that opts choose, and says what remains. If room is not 0, it stops
// before that size.
func SelectLines(text string, opts Options, room int) (string, error) {
	if text == "" {
		return "(the file is empty)", nil
	}
	var part strings.Builder
	first := max(1, opts.Offset)
	total := 0
	last := 0
	full := false
	for line := range strings.Lines(text) {
		total++
		if total < first || full {
			continue
		}
		full = last > 0 && (last-first+1 == opts.Limit || room > 0 && part.Len()+len(line) > room)
		if !full {
			part.WriteString(line)
			last = total
		}
	}
	if total < first {
		return "", fmt.Errorf("it has only %d lines", total)
	}
	if last < total {
		fmt.Fprintf(&part, "[lines %d to %d of %d; go on with offset %d]", first, last, total, last+1)
	}
	return part.String(), nil
}

// pageFunc returns the content of a page, counted from 1.
type pageFunc func(number int) (Content, error)

// selectPages returns the pages that opts choose, as many as fit. unit is "page" or "slide".
func selectPages(unit string, total int, opts Options, read pageFunc) (Content, error) {
	// A model is sent only its latest few images, so one result must not displace its own.
	const maxImages = 4
	switch {
	case total > maxPages:
		return Content{}, fmt.Errorf("it has %d %ss, and the limit is %d: split it", total, unit, maxPages)
	case total == 0:
		return Content{Text: fmt.Sprintf("(the file has no %ss)", unit)}, nil
	case opts.Offset > 1 && opts.Pages == "":
		return Content{}, fmt.Errorf(`it is read by %s, not by offset: pass pages, such as "2-5", from 1 to %d`, unit, total)
	}
	numbers, err := parsePages(opts.Pages, total)
	if err != nil {
		return Content{}, err
	}
	var text strings.Builder
	var images []Image
	shown := 0
	for _, number := range numbers {
		page, err := read(number)
		if err != nil {
			page.Text = fmt.Sprintf("[this %s is damaged, and cannot be read: %.200s]", unit, err.Error())
		}
		section := fmt.Sprintf("[%s %d of %d]\n%s\n", unit, number, total, strings.TrimSpace(page.Text))
		if shown > 0 && text.Len()+len(section) > opts.room() {
			break
		}
		text.WriteString(section)
		images = append(images, page.Images...)
		shown++
		if len(images) >= maxImages {
			break
		}
	}
	if shown < len(numbers) {
		fmt.Fprintf(&text, "[%d more; go on with pages %q]", len(numbers)-shown, formatPages(numbers[shown:]))
	} else if last := numbers[shown-1]; last < total {
		fmt.Fprintf(&text, "[the file goes on to %s %d]", unit, total)
	}
	return Content{Text: text.String(), Images: images}, nil
}

// parsePages lists the pages in ranges such as "1,4-6,9-". A range stops at the last page.
func parsePages(ranges string, total int) ([]int, error) {
	ranges = strings.Trim(strings.ReplaceAll(ranges, " ", ""), "[]")
	if ranges == "" || ranges == "all" {
		ranges = "1-"
	}
	var numbers []int
	seen := make([]bool, total+1)
	for one := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(one, "-")
		if !isRange {
			to = from
		} else if to == "" {
			to = strconv.Itoa(total)
		}
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if first < 1 || first > total || last < first {
			return nil, fmt.Errorf(`it has no pages %.40q: write them like "3" or "2-5", from 1 to %d`, one, total)
		}
		for n := first; n <= min(last, total); n++ {
			if !seen[n] {
				numbers = append(numbers, n)
			}
			seen[n] = true
		}
	}
	return numbers, nil
}

// formatPages is the inverse of parsePages.
func formatPages(numbers []int) string {
	var ranges []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		one := strconv.Itoa(numbers[0])
		if n > 1 {
			one += "-" + strconv.Itoa(numbers[n-1])
		}
		ranges = append(ranges, one)
		numbers = numbers[n:]
	}
	return strings.Join(ranges, ",")
}
