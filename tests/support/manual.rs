//! The manual's own snippets, so that tests run what readers copy.

/// The blocks of `language` between `heading` and the next heading, in a Markdown file.
#[track_caller]
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let (_, rest) = text.split_once(&format!("# {heading}\n")).expect(heading);
    let section = rest.split("\n##").next().unwrap();
    let fenced = section.split("```").skip(1).step_by(2);
    let of_language = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let blocks: Vec<String> = of_language.map(String::from).collect();
    assert!(!blocks.is_empty(), "{heading} in {page} has no {language}");
    blocks
}

/// Splits a block of SQL at the ends of lines that end a statement, as psql would.
pub fn statements(block: &str) -> Vec<String> {
    let mut statements = vec![String::new()];
    for line in block.lines() {
        let statement = statements.last_mut().unwrap();
        *statement += &format!("{line}\n");
        let code = line.split("--").next().unwrap().trim_end();
        let ends = code.ends_with(';') || code.ends_with("\\gexec");
        if ends && statement.matches("$$").count().is_multiple_of(2) {
            statements.push(String::new());
        }
    }
    statements.retain(|statement| !statement.trim().is_empty());
    statements
}
