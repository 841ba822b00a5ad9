package document

import "strings"

// readPowerPoint reads slides in the order of the presentation, which their file names do not give.
func readPowerPoint(a archive, main string, opts Options) (Content, error) {
	all, err := a.links(main)
	if err != nil {
		return Content{}, err
	}
	presentation, err := a.tree(main)
	if err != nil {
		return Content{}, err
	}
	slides := presentation.child("sldIdLst").find("sldId")
	return selectPages("slide", len(slides), opts, func(number int) (Content, error) {
		text, err := slideText(a, all.target(slides[number-1]))
		return Content{Text: text}, err
	})
}

func slideText(a archive, part string) (string, error) {
	slide, err := a.tree(part)
	if err != nil {
		return "", err
	}
	all, err := a.links(part)
	if err != nil {
		return "", err
	}
	text := renderShape(slide)
	if slide.attr("show") != "" && !slide.isSet("show") {
		text = "[hidden]\n" + text
	}
	for _, l := range all {
		if l.kind != "notesSlide" && l.kind != "diagramData" && l.kind != "chart" {
			continue
		}
		root, err := a.tree(l.target)
		if err != nil {
			return "", err
		}
		switch l.kind {
		case "notesSlide":
			text += asLine(marked("notes", renderShape(root)))
		case "diagramData":
			text += asLine(marked("diagram", renderShape(root)))
		case "chart":
			text += asLine(marked("chart", renderShape(root)+chartData(root)))
		}
	}
	return text, nil
}

// chartData returns a line for each series: its name, its categories and its values.
func chartData(chart *node) string {
	var lines strings.Builder
	for _, series := range chart.find("ser") {
		var parts []string
		for _, name := range []string{"tx", "cat", "xVal", "val", "yVal"} {
			var values []string
			for _, v := range series.child(name).find("v") {
				values = append(values, v.allText())
			}
			if values != nil {
				parts = append(parts, strings.Join(values, ", "))
			}
		}
		lines.WriteString(asLine(strings.Join(parts, "; ")))
	}
	return lines.String()
}

func renderShape(n *node) string {
	switch n.name {
	case "t":
		if len(n.find("p")) == 0 { // in a diagram, t holds paragraphs
			return n.allText()
		}
	case "br":
		return "\n"
	case "p":
		return asLine(strings.Repeat("  ", min(listLevels, max(0, n.child("pPr").number("lvl", 0)))) + n.join(renderShape))
	case "tr":
		var cells []string
		for _, cell := range n.find("tc") {
			cells = append(cells, renderShape(cell))
		}
		return tableRow(cells)
	case "pic":
		return asLine(pictureNote(n.child("nvPicPr", "cNvPr").attr("descr")))
	case "sp":
		switch n.child("nvSpPr", "nvPr", "ph").attr("type") {
		case "sldNum":
			return ""
		case "title", "ctrTitle":
			if title := oneLine(n.join(renderShape)); title != "" {
				return "# " + title + "\n"
			}
		}
	}
	return n.join(renderShape)
}
