// What is drawn anew after each kind of change.

function showMark() {
  trialTable.showMark();
  settingTable.showMark();
  showCurves();
  showParallel();
}

function showChoice() {
  showConditions();
  showTiles();
  showSettings();
  showTrials();
  showMark();
}

function showMetric() {
  rescaleCurves();
  buildParallel();
  showChoice();
}

showHeader();
showFailures();
setUpControls();
setUpCurves();
showMetric();
