//! What a run measured, as text and as JSON.

use rooflight::Device;
use serde_json::{Value, json};

use super::measurement::Measurement;
use crate::failure::Failure;

type Row<'a> = (&'a str, Result<Measurement, Failure>);

/// The result of each cell of a run.
pub struct Report<'a> {
    pub(super) device: &'a Device,
    pub(super) shrink: usize,
    pub(super) rows: Vec<Row<'a>>,
}

impl Report<'_> {
    /// The headings of [`columns`](Self::columns).
    pub const HEADINGS: &'static str = "  time, us     GB/s  of copy";

    /// One cell's figures.
    pub fn columns(result: &Result<Measurement, Failure>) -> String {
        match result {
            Ok(measured) => {
                let share =
                    measured.share_of_copy().map_or("-".into(), |share| format!("{:.0}%", 100.0 * share));
                format!(
                    "{:>10.1} {:>8.1} {share:>8}",
                    1e6 * measured.seconds,
                    measured.gigabytes_per_second()
                )
            }
            Err(failure) => format!("FAILED: {failure}"),
        }
    }

    /// The cells by name, in order.
    pub fn rows(&self) -> &[Row<'_>] {
        &self.rows
    }

    /// The lines that end the table, if any large cell was timed.
    pub fn summary(&self) -> Option<String> {
        let Shares { cells, mean, least: (name, least), copy_rate } = Shares::of(&self.rows)?;
        Some(format!(
            "copy: {copy_rate:.1} GB/s\n{cells} large cells: geometric mean {:.1}% of copy, minimum {:.1}% ({name})",
            100.0 * mean,
            100.0 * least
        ))
    }

    /// All of it.
    pub fn to_json(&self) -> String {
        let shares = Shares::of(&self.rows);
        let report = json!({
            "device": self.device.to_string(),
            "description": self.device.description(),
            "shrink": self.shrink,
            "copy_gigabytes_per_second": shares.map(|shares| shares.copy_rate),
            "geometric_mean_share_of_copy": shares.map(|shares| shares.mean),
            "minimum_share_of_copy": shares.map(|shares| shares.least.1),
            "cells": self.rows.iter().map(row_as_json).collect::<Vec<_>>(),
        });
        format!("{report:#}\n")
    }
}

fn row_as_json((name, result): &Row<'_>) -> Value {
    match result {
        Ok(measured) => json!({
            "name": name,
            "microseconds": 1e6 * measured.seconds,
            "bytes": measured.bytes,
            "gigabytes_per_second": measured.gigabytes_per_second(),
            "share_of_copy": measured.share_of_copy(),
        }),
        Err(failure) => json!({ "name": name, "failure": failure.to_string() }),
    }
}

/// The shares of copy of the large cells that were timed.
#[derive(Clone, Copy)]
struct Shares<'a> {
    cells: usize,
    /// Geometric.
    mean: f64,
    least: (&'a str, f64),
    /// The median of the copies that they were compared with, in GB/s.
    copy_rate: f64,
}

impl<'a> Shares<'a> {
    fn of(rows: &[Row<'a>]) -> Option<Self> {
        let timed = || {
            let measured = rows.iter().filter_map(|(name, result)| Some((*name, result.as_ref().ok()?)));
            measured.filter(|(_, measured)| !measured.baseline)
        };
        let shares: Vec<_> =
            timed().filter_map(|(name, measured)| Some((name, measured.share_of_copy()?))).collect();
        let least = shares.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let mean = (shares.iter().map(|(_, share)| share.ln()).sum::<f64>() / shares.len() as f64).exp();
        let mut rates: Vec<_> = timed()
            .filter_map(|(_, measured)| Some(measured.bytes as f64 / measured.copy_seconds? / 1e9))
            .collect();
        rates.sort_by(f64::total_cmp);
        Some(Self { cells: shares.len(), mean, least, copy_rate: rates[rates.len() / 2] })
    }
}
