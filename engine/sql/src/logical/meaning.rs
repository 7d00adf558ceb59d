//! Expressions in words.

use freshet_functions::Expr;

use super::{Column, Digest};

/// Longer text is cut and given its hash, so that meanings built on meanings stay short and distinct.
const MAX_CHARS: usize = 200;

/// The expression as SQL, with each column's meaning in its place.
pub fn meaning(expr: &Expr, columns: &[Column]) -> String {
    if let Some(index) = expr.as_column() {
        return columns[index].meaning.clone();
    }
    let text = expr.display(columns);
    if text.chars().nth(MAX_CHARS).is_none() {
        return text;
    }
    let head: String = text.chars().take(MAX_CHARS / 2).collect();
    format!("{head}...{:016x}", Digest::of(&text).finish() as u64)
}

impl AsRef<str> for Column {
    fn as_ref(&self) -> &str {
        &self.meaning
    }
}
