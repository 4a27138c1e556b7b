#pragma once

/// Marks what a shared build exports. Every other symbol is hidden.
#define TENON_API __attribute__((visibility("default")))
